"""The model and its inputs. Flat and self-contained, so that it can travel as remote code."""
