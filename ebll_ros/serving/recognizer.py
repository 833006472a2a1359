"""The earlier import path of `ebll_ros.recognition.recognizer`."""

from ebll_ros.recognition.recognizer import Answer, Guess, Recognizer

__all__ = ["Answer", "Guess", "Recognizer"]
