"""Using a trained model: on arrays and files of any length, live, through ONNX, and from the model zoo."""

from espnet2_realtse.inference.extract import ExtractSpeech
from espnet2_realtse.inference.pairs import extract_pairs

__all__ = ["ExtractSpeech", "extract_pairs"]
