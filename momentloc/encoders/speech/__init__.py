"""The models for speech: Whisper, which transcribes it, and a sentence encoder, which compares its meaning."""
