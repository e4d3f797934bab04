"""The model loader and the bundled models. A model is a folder of ONNX files and `card.json`."""
