"""Lines that say nothing about their video. They are found by their words, and never by their meaning."""

from momentloc.media.lines import words

# Whisper learnt from subtitles, so over music or silence it writes their sign-offs and credits.
SIGN_OFFS = (
    "thanks for watching",
    "thank you for watching",
    "please subscribe",
    "like and subscribe",
    "subtitles by",
    "amara.org",
    "untertitel im auftrag des",
    "untertitelung des",
    "fürs zuschauen",
    "gracias por ver el video",
    "merci d'avoir regardé",
    "sous-titrage",
    "obrigado por assistir",
    "grazie per la visione",
    "продолжение следует",
    "спасибо за просмотр",
    "редактор субтитров",
    "субтитры сделал",
    "اشتركوا في القناة",
    "ترجمة نانسي قنقر",
    "देखने के लिए धन्यवाद",
    "ขอบคุณที่รับชม",
    "시청해 주셔서 감사합니다",
    "ご視聴ありがとうございました",
    "请不吝点赞",
    "谢谢观看",
    "謝謝觀看",
)
MOST_OTHER_WORDS = 8  # A longer line says something besides.
_SIGN_OFF_WORDS = {f" {' '.join(own_words)} ": len(own_words) for own_words in map(words, SIGN_OFFS)}


def is_stray(text: str) -> bool:
    """Whether it is a sign-off, or has no words, as "♪" has none."""
    own_words = words(text)
    spaced = f" {' '.join(own_words)} "
    return not own_words or any(
        sign_off in spaced and len(own_words) - count <= MOST_OTHER_WORDS for sign_off, count in _SIGN_OFF_WORDS.items()
    )
