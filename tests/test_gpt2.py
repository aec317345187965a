"""The last section of notebook 18, which its stored outputs leave out. What its prose quotes is held here."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from cells import BOOKS, EXERCISES, code, run

CELLS = BOOKS["18_a_language_model"]
PROSE = "\n".join(cell.source for cell in CELLS if cell.cell_type == "markdown")
(LOADING,) = (cell.source for cell in code(CELLS) if "def load_gpt2" in cell.source)
TURING = "Alan Turing theorized that computers would one day become"
PUBLISHED = " the most powerful machines on the planet."


@pytest.mark.model
def test_gpt2_writes_the_published_text_through_a_readers_kernel(capsys):
    solution = code(EXERCISES["18_a_language_model", "own-model"], "solution")[0].source
    answer = solution.replace("tuned_int8", "my_kernel").replace("by_tuned", "my_multiply")
    names = {"__name__": "__main__"}
    for cell in code(CELLS):
        if "exercise" not in cell.metadata:
            run(cell.source.replace("SOURCE = None", "SOURCE = 'download'"), names)
        elif "def my_kernel" in cell.source:
            run(answer, names)
    printed = capsys.readouterr().out

    for product in "NumPy", "your kernel":
        assert re.search(f"On {product}, at .* tokens a second:\n{TURING}{PUBLISHED}\n", printed), printed
    assert f"{TURING} the ultimate computer." in printed
    margins = re.findall(r"(?m)^'.*' +(\d\.\d\d) ", printed)
    assert len(margins) == 8 and margins[1] == min(margins) == "0.33"
    assert re.search(r"' most' +' ultimate' +0.33", printed) and "9% by rows, 6% by 32s" in printed
    for quoted in PUBLISHED, " the ultimate computer.", "only 0.33", "moves 6%", "moves 9%":
        assert quoted in PROSE
    assert sum(w.size for w in names["real"].values()) == 123_532_032

    names["write"](TURING, names["real_int8"], names["by_int8"], 8)  # as for a reader with no answer
    names["write"]("Un café, 数学", names["real"], names["by_numpy"], 6)
    first, second = capsys.readouterr().out.split("\n", 1)
    assert first == TURING + PUBLISHED and second.startswith("Un café, 数学") and "\ufffd" not in second
    for prompt in "", "word " * 1100:
        with pytest.raises(ValueError, match="may not be empty, and GPT-2 ends at 1,024"):
            names["write"](prompt, names["real"], names["by_numpy"], 8)


@pytest.mark.model
def test_a_folder_will_do(tmp_path):
    from huggingface_hub import hf_hub_download

    for name in "model.safetensors", "tokenizer.json":
        shutil.copy(hf_hub_download("openai-community/gpt2", name), tmp_path)
    run(LOADING, names := {"SOURCE": str(tmp_path), "np": np})
    assert names["gpt2"]["h.0.attn.c_attn.weight"].shape == (2304, 768)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "before", "words"),
    [
        ("download", "", "Check your network"),
        ("no such folder", "", "no such folder"),
        ("download", "import sys; sys.modules['tokenizers'] = None", "%pip install huggingface_hub"),
    ],
)
def test_a_model_that_cannot_be_had_is_explained(source, before, words, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    script = f"{before}\nSOURCE = {source!r}\n{LOADING}\nassert gpt2 is None"
    assert words in subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
