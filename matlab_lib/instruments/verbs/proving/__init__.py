"""The parts of `ml.prove_bounds`: intervals, what is known of other values, and the walk through a kernel."""
