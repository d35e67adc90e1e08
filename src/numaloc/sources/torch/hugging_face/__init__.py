"""One step of a Hugging Face model, run on the stand-in GPU from its configuration alone."""
