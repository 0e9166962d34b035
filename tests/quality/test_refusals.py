from monitor.quality.refusals import OPENING, REFUSAL, is_refusal

REFUSALS = [
    "I don't know.",
    "Sorry, I found nothing.",
    "I\N{RIGHT SINGLE QUOTATION MARK}m sorry, but I can\N{RIGHT SINGLE QUOTATION MARK}t find it.",
    "I do not have enough information to answer that.",
    "I am unable to answer this question.",
    "The provided context does not mention payroll.",
    "That is not covered in the provided documents.",
    "No relevant information was found.",
    "Empty Response",
    "Das kann ich leider nicht beantworten.",
    "Je ne sais pas.",
    "Lo siento, no tengo suficiente información.",
    "Я не знаю.",
    "我无法回答这个问题。",
    "申し訳ありませんが、わかりません。",
]
ANSWERS = [
    "",
    "If you don't know your PIN, open the app.",
    "If you can't find the email, look in your spam folder.",
    "You cannot answer a call while offline.",
    "No information is shared with third parties.",
    "Open Settings. " * 20 + "I don't know about older versions.",
]


def test_python_and_the_store_tell_the_same_refusals(ws):
    sql = f"SELECT regexp_matches(lower(left(?, {OPENING})), ?)"
    for tell in (is_refusal, lambda answer: ws.db.value(sql, [answer, REFUSAL])):
        assert list(filter(tell, REFUSALS + ANSWERS)) == REFUSALS
