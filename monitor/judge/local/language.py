"""Whether a text is in English, which is all that most small models read."""

import re

_WORD = re.compile(r"[^\W\d_]+")
_ENGLISH = re.compile(
    "the|of|and|to|is|are|was|were|be|been|it|its|that|this|these|with|for|from|by|on|at|you|your"
    "|we|they|he|she|his|her|their|has|have|had|not|can|will|would|or|but|which|who|what|how|when"
    "|where|why|do|does|my|there|if"
)
# Of the main languages in Latin letters, leaving out those that are English words too.
_OTHER = re.compile(
    "der|das|und|ist|sind|nicht|ein|eine[mnrs]?|mit|von|zu[mr]?|auf|dem|im|sie|ich|wird|werden|wie"
    "|wer|wurden?|welche[mnrs]?|kann|viele|als|bei|nach|aus|sich|les?|des|du|et|est|une|dans|que"
    "|qui|sur|pas|vous|sont|avec|ce|je|el|los|las|del|es|en|una|por|para|se|su|de|la|il|di|che"
    "|della|sono|gli|uma|os|em|ao|het|een|zijn|niet|voor|och|att|det|og|er|ikke|nie|na|bir|bu"
    "|yang|dan|untuk|dengan|adalah|ja|ei"
)
_LONGEST_READ = 20_000
_MOST_WORDS_WITHOUT_GRAMMAR = 15


def is_english(text: str) -> bool:
    """A name, a figure or a short list of terms passes."""
    found = _WORD.findall(text[:_LONGEST_READ])
    letters = "".join(found)
    if sum(letter > "\u024f" for letter in letters) > len(letters) / 4:
        return False
    # Capitals mark names, as in Los Angeles.
    common = [word for word in found if word.islower()]
    english = sum(bool(_ENGLISH.fullmatch(word.lower())) for word in found)
    foreign = sum(bool(_OTHER.fullmatch(word)) or not word.isascii() for word in common)
    return english >= foreign and (english > 0 or len(common) <= _MOST_WORDS_WITHOUT_GRAMMAR)
