"""Answers that decline to answer, told by their wording."""

import re

OPENING = 200
"""A refusal comes first. Further on, the same words are a caveat to an answer."""

_CANNOT = "(?:can ?not|can.t|could ?n.t|could not|(?:un|not )able to|did ?n.t|did not)"
_LACKS = "(?:do(?:es)? ?n.t|do(?:es)? not)"
_TEXTS = (
    "(?:context|documents?|documentation|passages?|sources?|articles?|excerpts?|knowledge base)"
)
_PHRASES = (
    rf"\bi {_LACKS} (?:know|have (?:\w+ ){{0,3}}(?:information|details|data|context|answer))",
    rf"\bi(?:.m| am| was)? {_CANNOT} (?:answer|find|locate|determine|provide|(?:help|assist) with)",
    r"\bi (?:found nothing|(?:found|have) no (?:\w+ )?(?:information|answer|results))",
    rf"\b{_TEXTS} (?:\w+ )?{_LACKS} (?:\w+ )?"
    "(?:contain|mention|include|provide|cover|say|specify|answer|address)",
    rf"\bnot (?:mentioned|covered|found|available|specified) in the (?:\w+ )?{_TEXTS}",
    r"\bno (?:relevant )?(?:information|answer|documents?) (?:\w+ )?(?:found|available|provided)",
    r"\bthere is(?: no|n.t enough| not enough) (?:\w+ )?(?:information|mention)",
    rf"\bi {_LACKS} have access to|\b(?:outside|beyond) (?:of )?(?:my scope|what i can)",
    rf"\bisn.t (?:mentioned|covered|available|specified) in the (?:\w+ )?{_TEXTS}",
    r"^(?:not enough|insufficient) (?:information|context)|^empty response$",
    "ich wei(?:ß|ss) (?:es |das )?(?:leider )?nicht|keine (?:\\w+ )?informationen",
    "(?:ich kann|kann ich) [^.]{0,40}nicht beantworten",
    "je ne (?:sais|peux) pas (?:r[ée]pondre|vous aider)|je ne sais pas|je n.ai pas trouvé",
    "(?:n.ai|ne dispose|ne contient|ne contiennent) pas d.informations?",
    r"\bno lo s[ée](?:[ .,]|$)|\bno puedo responder|\bno (?:tengo|encontré) (?:\w+ )?información",
    "não sei|não (?:posso|consigo) responder|não (?:tenho|encontrei) informaç",
    "non lo so(?:[ .,]|$)|non posso rispondere|non ho (?:trovato )?informazioni",
    "ik weet het niet|geen informatie",
    "я не знаю|не могу ответить|нет информации|не удалось найти",
    "لا أعرف|لا يمكنني الإجابة|لا توجد معلومات",
    "我不知道|[无無]法回答|[没沒]有(?:找到)?相[关關](?:的)?(?:信息|資訊)",
    "わかりません|分かりません|お答えできません|情報[がは](?:ありません|見つかりません)",
    "모르겠습니다|답변(?:할|드릴) 수 없|정보가 없",
    "ไม่ทราบ|ไม่พบข้อมูล",
)
REFUSAL = "|".join(_PHRASES)
"""For text in lower case. Python and DuckDB both read it."""


def is_refusal(answer: str) -> bool:
    return bool(re.search(REFUSAL, answer[:OPENING].lower()))
