"""What files of replies call their columns. In each list, the earlier name is preferred."""

from generation.importing.messages import MESSAGES
from persona_core.tables import questions

RESPONSE = (
    "response",
    "predicted_explanations",
    "reply",
    "completion",
    "output",
    "solution",
    "model_response",
    "raw_response",
    "model_output",
    "model_outputs",
    "generation",
    "text",
)
ERROR = ("call_error", "api_error", "error", "error_message", "exception")

# The two columns of a ready-made pair.
CONVERSATION_SIDES = (
    ("messages_a", "messages_b"),
    ("conversation_a", "conversation_b"),
    ("conversation_1", "conversation_2"),
    ("messages_1", "messages_2"),
)
SIDES = (
    ("response_a", "response_b"),
    ("response_1", "response_2"),
    ("response1", "response2"),
    ("responsea", "responseb"),
    ("first_response", "second_response"),
    ("text_a", "text_b"),
    ("student_correct_response", "student_incorrect_solution"),
    *CONVERSATION_SIDES,
)
# Columns in which other tools nest a pair.
WRAPPERS = ("responses", "data")
PAIR_ID = ("item", "pair_id", "id")

# A line with one of these names is a table's header, and not its title.
KNOWN = (
    *questions.KNOWN,
    *RESPONSE,
    *(side for sides in SIDES for side in sides),
    *PAIR_ID,
    "group",
    *MESSAGES,
)
