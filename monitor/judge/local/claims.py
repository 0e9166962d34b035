"""The sentences of an answer that state something. The rules are for English."""

import re

from monitor.judge.local.markdown import Sentence, prose
from monitor.quality.refusals import is_refusal

_TEXTS = (
    r"(?:the |this |these |our |your )?(?:(?:provided|given|retrieved|available|above) )?"
    r"(?:context|information|doc(?:ument)?s?|documentation|passages?|sources?|articles?|texts?"
    r"|excerpts?|search results|knowledge base)(?: \d+(?:(?:,| and) \d+)*)?"
    r"(?: (?:provided|given|above|available|i have|i found))?"
)
_COURTESY = (
    r"(?:hi|hello|hey|greetings|dear|good (?:morning|afternoon|evening|day))(?: \w+)?"
    r"|(?:many )?thanks?(?: you)?(?: (?:so|very) much)?(?: for [^,.!\d]{0,80})?"
    r"|(?:that.s |that is |what )?(?:an? )?(?:really |very )?"
    r"(?:great|good|excellent|interesting) question"
    r"|(?:i.m |i am |we.re |we are )?(?:so |very |really )?sorry"
    r"(?: (?:to|for|about) [^,.!\d]{0,80})?"
    r"|(?:(?:i|we) apologi[sz]e|(?:my )?apologies)(?: for [^,.!\d]{0,80})?"
    r"|(?:i.m |i am |i.d be |i would be )?(?:happy|glad) to (?:help|assist|explain)[^,.!\d]{0,80}"
    r"|i can (?:certainly |definitely )?help[^,.!\d]{0,80}|you.re welcome|you are welcome"
    r"|welcome(?: back| to [^,.!\d]{0,40})?|(?:nice|pleased|good) to (?:meet|see) you|my pleasure"
    r"|(?:i.m )?glad (?:i|we|that|it|you|to) [^,.!\d]{0,30}"
    r"|sure(?: thing)?|certainly|of course|absolutely|no problem|no worries|ok(?:ay)?|great"
    r"|cheers|(?:good)?bye|take care|good luck"
)
# By itself it states nothing that a passage could be searched for.
_ASSENT = (
    r"(?:that|this|it|you)(?:.s| is|.re| are) (?:\w+ly )?(?:true|right|correct)|correct|exactly"
    r"|(?:i|it|he|she|we|they|you|there) (?:\w+ly |sure )?"
    r"(?:is|are|was|were|do|does|did|has|have|can|will)(?: ?n.?t| not)?(?= ?(?:[,.!]|$))"
    r"|indeed|definitely|i (?:know|agree|see)"
)
_CONNECTIVE = (
    r"yes|yeah|yep|no|oh|ah|well|so|however|also|additionally|in addition|furthermore|moreover"
    r"|overall|in (?:summary|short|conclusion)|to (?:summari[sz]e|sum up)|therefore|finally"
    r"|unfortunately|actually|(?:short |final )?answer|note|tl;dr|step \d+"
    rf"|(?:according to|based on|as (?:\w+ )?in|per|from) {_TEXTS}"
)
_OPENING = re.compile(
    rf"(?:(?:{_COURTESY}|{_ASSENT}|{_CONNECTIVE}) ?(?:[,:;!.\u2013\u2014]+|- |$) ?(?:but )?"
    rf"|(?:{_TEXTS} (?:also )?(?:state|say|mention|note|indicate|explain|show)s?"
    r"|(?:please |it.s important to |it is important to )?note) that )+",
    re.IGNORECASE,
)
_NO_STATEMENT = re.compile(
    r"\blet (?:me|us) know\b|\bfeel free to (?:ask|reach|contact)|\bhesitate to\b"
    r"|^(?:i )?hope (?:this|that|it|you)\b|^have a (?:\w+ ){1,2}(?:day|evening|weekend|one)"
    r"|^if you (?:have|need) (?:any )?(?:\w+ )?(?:questions|help|assistance)\b[^\d@/]*$"
    r"|^(?:is there )?anything else\b|^(?:i.m|i am) (?:the|your) (?:\w+ ){0,3}(?:assistant|bot)\b"
    rf"|^{_TEXTS} (?:only )?(?:discuss|cover|focus|are about|is about)|^(?:see|n/a)\W*$"
    r"|^here(?:.s| is| are) (?:what|how|an? (?:\w+ )?(?:summary|overview|breakdown)|the steps)"
    r"|^(?:i.m|i am) (?:here to|(?:just |only )?an? (?:\w+ )?(?:ai|assistant|language model))"
    r"|^(?:i.m|i am) not (?:sure|certain)|^i have no idea"
    r"|^i (?:can.?t|can ?not) (?:help|assist|say)"
    r"|^i understand (?:your|how|that you)|^please (?:rephrase|clarify|provide more)"
    r"|^let me (?:check|explain|look|help|see)|^(?:sources?|references?|citations?) ?:"
    r"|^https?://\S+$|[?\uff1f]\W*$",
    re.IGNORECASE,
)
_RHETORICAL = re.compile(
    r"did you know (?:that )?(.+?) ?\?|(.+?) ?, (?:you know|right|is ?n.t it) ?\?", re.IGNORECASE
)
# What follows is a list of titles, or a signature.
_LAST_LINE = re.compile(
    r"(?:sources?|references?|citations?|(?:\w+ )?regards|sincerely)\W*", re.IGNORECASE
)
_BUT = re.compile(r"\b(?:but|however|although)\b,? |[,;] (?=let me know|feel free)", re.IGNORECASE)
_REFERRAL = re.compile(r"\b(?:contact(?:ing)?|reach(?:ing)? out|consult(?:ing)?|try)\b", re.I)


def claims_of(answer: str) -> list[Sentence]:
    """Each with its text as a plain statement, since "Hello!" never follows from a passage."""
    claims: list[Sentence] = []
    declined = False
    for sentence in prose(answer):
        if _LAST_LINE.fullmatch(sentence.text):
            break
        declined |= is_refusal(sentence.text)
        stated = "" if sentence.is_title else _statement(sentence.text)
        # Sending the user elsewhere is part of a refusal.
        if any(map(str.isalnum, stated)) and not (declined and _REFERRAL.search(stated)):
            claims.append(Sentence(sentence.span, stated))
    return claims


def _statement(text: str) -> str:
    """Also the guess that follows a disclaimer: "I don't know, but it may be blue"."""
    while text:
        opening = _OPENING.match(text)
        text = text[opening.end() :] if opening else text
        if rhetorical := _RHETORICAL.fullmatch(text):
            text = f"{rhetorical[1] or rhetorical[2]}."
        if not (is_refusal(text) or _NO_STATEMENT.search(text)):
            break
        first, *rest = _BUT.split(text, 1)
        if rest and not (is_refusal(first) or _NO_STATEMENT.search(first)):
            return first.rstrip(" ,;") + "."
        text = "".join(rest)
    return text
