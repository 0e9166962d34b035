"""What people call a passage's id and text, in the order that they are preferred."""

# Beside `id` or `chunk_id`, `doc_id` names the document that the chunk was cut from.
PASSAGE_ID = (
    "chunk_id",
    "passage_id",
    "id",
    "doc_id",
    "corpus_id",
    "document_id",
    "docid",
    "docno",
)
PASSAGE_TEXT = ("text", "content", "page_content", "passage", "chunk", "contents", "body")
