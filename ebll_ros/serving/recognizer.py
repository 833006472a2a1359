"""The earlier import path of `ebll_ros.recognition.recognizer`."""

from ebll_ros.recognition.decoder import Answer, Guess
from ebll_ros.recognition.recognizer import Recognizer

__all__ = ["Answer", "Guess", "Recognizer"]
