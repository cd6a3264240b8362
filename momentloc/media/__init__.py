"""Reading and writing video files: their frames, sound, subtitles and timecodes."""
