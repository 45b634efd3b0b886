"""Shows a run in SUMO's GUI, and exports it as a controller file and an ONNX model."""
