"""The comparison systems, on the model, data code and training settings of `--method supervised`."""
