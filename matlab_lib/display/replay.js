// Finds the state of a script (see script.py) at any tick. Every frame is replayed from a checkpoint, so
// stepping back and scrubbing need no undo.

const CHECKPOINT = 512; // operations between saved states

/** How many of the sorted numbers are below `value`. */
function countBelow(sorted, value) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A script with its operations' fields named, and with the state that it starts from. */
function readScript(script) {
  const ops = script.ops.map(([statement, buffer, offsets, written, multiplies, rows, touches]) =>
    ({ statement, buffer, offsets, written, multiplies, rows, touches }));
  const start = {
    position: 0, values: script.values, multiplies: 0,
    hits: 0, evictions: 0, misses: script.values.map(() => 0), slots: [], events: [],
  };
  return { ...script, ops, checkpoints: [start] };
}

const positionAt = (run, tick) => Math.min(countBelow(run.clock, tick), run.ops.length);

/** The position at `tick`, and the one at which its step began. */
function spanAt(run, tick, stepBegan) {
  const position = positionAt(run, tick), since = positionAt(run, stepBegan);
  const isStalled = position > 0 && since === position && tick <= run.clock.at(-1);
  return { position, since: isStalled ? position - 1 : since };
}

/** Memory, the cache and the counts after `position` operations, with the hits and misses from `since` on. */
function stateAt(run, position, since) {
  const saved = run.checkpoints, wanted = Math.floor(since / CHECKPOINT);
  while (saved.length <= wanted) saved.push(replay(run, saved.at(-1), saved.length * CHECKPOINT, Infinity));
  const state = replay(run, saved[wanted], position, since);
  // The caption is about the step's latest miss, or else its latest access.
  state.told = (state.events.findLast((event) => !event.isHit) ?? state.events.at(-1))?.at;
  state.statement = run.statements[run.ops[position - 1]?.statement];
  return state;
}

function replay(run, from, position, since) {
  const state = { ...structuredClone(from), position };
  for (let at = from.position; at < position; at++) {
    const { buffer, offsets, written, multiplies, touches } = run.ops[at];
    state.multiplies += multiplies;
    if (written) offsets.forEach((offset, lane) => (state.values[buffer][offset] = written[lane]));
    for (const [start, slot, isHit] of touches) {
      const evicted = isHit ? undefined : state.slots[slot];
      if (isHit) state.hits++;
      else {
        state.misses[buffer]++;
        if (evicted) state.evictions++;
        state.slots[slot] = { buffer, start, used: new Set() };
      }
      const line = state.slots[slot];
      for (const offset of offsets) {
        if (offset >= start && offset < start + run.cache.floats) line.used.add(offset - start);
      }
      if (at >= since) state.events.push({ at, slot, isHit, line, evicted });
    }
  }
  return state;
}
