"""What is said in a video, as timed lines: from subtitles, or from Whisper."""
