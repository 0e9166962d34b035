"""Finds the question in a call's input, and the answer in a model's reply, whatever their shape."""

import re
from itertools import islice
from typing import Any, NamedTuple

from monitor.ingest.otlp.values import is_printed_object, shown, structured
from monitor.ingest.otlp.wire_span import Attributes

_QUESTION = (
    *("query", "query_str", "question", "user_msg", "user_input", "user_query", "user_message"),
    *("str_or_query_bundle", "message", "input", "inputs", "messages", "q", "text", "args"),
)
_UNNAMED = ("args", "inputs")
_NO_QUESTION = {"metadata", "meta", "config", "filter", "filters", "where", "init_state", "self"}
_USER = ("user", "human")
_REPLY = (
    *("parts", "content", "blocks", "choices", "candidates", "generations", "replies"),
    *("message", "kwargs", "output", "answer", "response", "result", "text"),
)
_TOOL_CALLS = ("tool_calls", "function_call", "tool_call", "toolUse", "functionCall")
_TOOL_PARTS = ("tool_call", "tool_use", "function_call")
_NOT_SAID = ("reasoning", "thinking", "blob", "tool_result", "tool_call_response")
_DEEPEST, _WIDEST = 8, 32

_JSON = re.compile(r'\{\s*["}]|\[\s*[\[\]{"]')
_CUT_ARGUMENTS = re.compile(r'\{\s*"\w*(query|embedding|vector|args|input)\w*":')
_VECTOR = re.compile("embedding|vector")
_IDENTIFIER = re.compile(r"[\w./:@#-]+", re.ASCII)
# An agent that has no tool calls writes its steps down instead.
_ACTION = re.compile(r"^Action: .*\n+Action Input:", re.MULTILINE)
_CONCLUSION = re.compile(r"(?:assistant: )?Thought: .*?\n(?:Final )?Answer: ", re.DOTALL)


class Reply(NamedTuple):
    text: str | None = None
    calls_tool: bool = False
    """Then its text was not meant for the user."""


def query_in(value: Any) -> str:
    """For a call that is known to take a question, under any name."""
    if (text := shown(value)) and text[0] not in "{[":
        return text
    value = _opened(value)
    if text and type(value) not in (dict, list):
        return "" if _CUT_ARGUMENTS.match(text) else text
    if type(value) is dict and type(value.get("kwargs")) is dict:
        value = value["kwargs"] | value
    return _question(value, 0, True) or _only_text(value) or ""


def question_in(value: Any) -> str:
    """For a call that may take anything, such as a ticket's id."""
    text = _question(value, 0, False)
    return "" if not text or is_printed_object(text) else text


def last_message(value: Any) -> str:
    """The user's, from a model's input."""
    value = _opened(value)
    listed = value.get("messages") if type(value) is dict else value
    return _last_typed(listed) or "" if type(listed) is list else ""


def flattened_question(attributes: Attributes, prefix: str) -> str:
    """The user's last message."""
    number, last = 0, ""
    while (role := attributes.get((start := prefix.format(number)) + "role")) is not None:
        number, last = number + 1, start if role in _USER else last
    return (last and flattened_reply(attributes, last).text) or ""


def flattened_reply(attributes: Attributes, prefix: str) -> Reply:
    text, calls_tool = "", False
    for key in attributes:
        if key.startswith(prefix):
            if key == prefix + "content" or key.endswith(".message_content.text"):
                text += shown(attributes[key]) or ""
            calls_tool |= key.startswith(_TOOL_CALLS, len(prefix))
    return _reply(text, calls_tool)


def reply_in(value: Any, is_json: bool) -> Reply:
    """Unless it `is_json`, a text that is no known reply is the answer, even if it is JSON."""
    texts: list[str] = []
    calls_tool = _collect(_opened(value), texts, 0)
    text = "".join(texts) or ("" if is_json or calls_tool else shown(value) or "")
    return Reply() if is_printed_object(text) else _reply(text, calls_tool)


def _reply(text: str, calls_tool: bool) -> Reply:
    if calls_tool or ("Action Input:" in text and _ACTION.search(text)):
        return Reply(None, True)
    concluded = _CONCLUSION.match(text)
    return Reply((text[concluded.end() :] if concluded else text) or None)


def _opened(value: Any) -> Any:
    return structured(value) if type(value) is str and _JSON.match(value) else value


def _only_text(arguments: Any) -> str | None:
    """Beside a vector, a text is the name of an index or the like."""
    if type(arguments) is not dict or any(map(_VECTOR.search, arguments)):
        return None
    texts = [one for one in arguments.values() if one and type(one) in (str, list)]
    return shown(texts[0]) if len(texts) == 1 else None


def _question(value: Any, depth: int, is_named: bool) -> str | None:
    value = _opened(value) if depth < _DEEPEST else None
    if type(value) is str:
        return shown(value) if is_named or not _IDENTIFIER.fullmatch(value) else None
    if type(value) is list:
        return _among(value, depth + 1, is_named)
    if type(value) is not dict:
        return None
    if typed := _typed(value):
        return _question(typed, depth + 1, True)
    for key in filter(value.__contains__, _QUESTION):
        if found := _question(value[key], depth + 1, is_named or key not in _UNNAMED):
            return found
    for key, inner in islice(value.items(), _WIDEST):
        may_hold = type(inner) is dict and key not in _NO_QUESTION and key not in _QUESTION
        if may_hold and (found := _question(inner, depth + 1, is_named)):
            return found
    return None


def _among(items: list[Any], depth: int, is_named: bool) -> str | None:
    """In a chat's messages, or a call's arguments."""
    if typed := _last_typed(items):
        return _question(typed, depth, True)
    candidates = [one for one in items if type(one) in (str, list, dict)]
    if len(candidates) > 1:
        candidates = [one for one in candidates if type(one) is not dict]
    is_passage = candidates and type(candidates[0]) is dict and "text" in candidates[0]
    return (
        _question(candidates[0], depth, is_named)
        if len(candidates) == 1 and not is_passage
        else None
    )


def _last_typed(messages: list[Any]) -> str | None:
    return next(filter(None, map(_typed, reversed(messages))), None)


def _typed(message: Any) -> str | None:
    """The text of a message, if it is the user's."""
    if type(message) is list and len(message) == 2 and message[0] in _USER:
        return shown(message[1])
    if type(message) is not dict:
        return None
    # LangChain wraps a message in two ways.
    inner = message.get("kwargs") if "lc" in message else message.get("data", message)
    if type(inner) is not dict or inner.get("role", inner.get("type")) not in _USER:
        return None
    texts: list[str] = []
    _collect(inner, texts, 0)
    return "".join(texts)


def _collect(value: Any, texts: list[str], depth: int) -> bool:
    """Adds a message's texts, and says whether it calls a tool."""
    calls_tool = False
    while type(value) is dict and depth < _DEEPEST:
        if (kind := value.get("type")) in _NOT_SAID:
            return calls_tool
        # An agent's result lists the calls that it made on the way.
        calls = "response" not in value and any(map(value.get, _TOOL_CALLS))
        calls_tool = calls_tool or calls or kind in _TOOL_PARTS
        value, depth = next(filter(None, map(value.get, _REPLY)), None), depth + 1
    if type(value) is list and value and depth < _DEEPEST:
        # Of several replies only the first counts, and of a reply's parts all do.
        are_replies = type(value[0]) is dict and ("role" in value[0] or "message" in value[0])
        for one in value[:1] if are_replies else value:
            calls_tool |= _collect(one, texts, depth + 1)
    elif shown(value):
        texts.append(value)
    return calls_tool
