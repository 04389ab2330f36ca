"""Japanese numbers change their sound before a counter, which the dictionary seldom knows."""

_ALTERED = {
    "時": {"四": "ヨジ", "七": "シチジ", "九": "クジ"},
    "月": {"四": "シガツ", "七": "シチガツ", "九": "クガツ"},
    "人": {"四": "ヨニン"},
    "年": {"四": "ヨネン"},
    "円": {"四": "ヨエン"},
    "分": {"三": "サンプン", "四": "ヨンプン"},
    "本": {"三": "サンボン", "四": "ヨンホン"},
    "匹": {"三": "サンビキ"},
    "杯": {"三": "サンバイ"},
}
_CLIPPED = {"一": "イッ", "八": "ハッ", "十": "ジュッ"}
_AFTER_A_CLIPPED = {
    "分": "プン", "本": "ポン", "匹": "ピキ", "杯": "パイ", "個": "コ", "回": "カイ", "階": "カイ",
    "歳": "サイ", "冊": "サツ", "週": "シュー",
}  # fmt: skip


def counted(number: str, counter: str) -> str | None:
    """The two together, with the change spelled in kana. None where nothing changes."""
    first, last = number[:-1], number[-1:]
    sound = _ALTERED.get(counter, {}).get(last)
    if not sound and (after := _AFTER_A_CLIPPED.get(counter)):
        clipped = _CLIPPED.get(last) or ("ロッ" if last == "六" and after[0] not in "サシ" else "")
        sound = clipped and clipped + after
    return first + sound if sound else None
