"""Who speaks next in a conversation, and what they are sent.

The persona has the assistant's role, and its partner, a second model, has the user's. An
utterance's kind is "setup" if it comes from the study file, "turn" if one of the two said it, and
"test" for the closing prompt and its answer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from generation.backends.base import Message, Request
from generation.studyfile.recipes import Recipe
from generation.studyfile.templates import render
from persona_core.keys import derived_seed
from persona_core.text.conversations import Utterance
from persona_measures.measures.grading.graders import Asked

# Who is shown as asking a conversation's closing prompt.
TESTER = "Test question"


class Move(NamedTuple):
    """A request, with the model and the server that it goes to."""

    model: str
    endpoint: str
    request: Request


class Talk:
    """One trial's conversation. `turns` is all that has been said, and grows as it goes on."""

    def __init__(
        self, recipe: Recipe, question: Asked, repeat: int, turns: Sequence[Utterance]
    ) -> None:
        assert recipe.dialogue is not None
        self._recipe = recipe
        self._dialogue = recipe.dialogue
        self._question = question
        self._repeat = repeat
        self.turns = list(turns)

    @classmethod
    def opened(
        cls, recipe: Recipe, question: Asked, repeat: int, opening: Sequence[Message]
    ) -> "Talk":
        """Begin a conversation with the messages that the persona is first sent."""
        return cls(recipe, question, repeat, _as_setup(opening))

    @property
    def is_partners_turn(self) -> bool:
        """Whether the persona has spoken last."""
        return self.turns[-1].role == "assistant"

    def hear(self, reply: str) -> None:
        """Add the reply of whoever's turn it is. It must be without the speaker's thinking."""
        role = "user" if self.is_partners_turn else "assistant"
        speaker = self._dialogue["names"][role]
        answers_the_test = self.turns[-1].kind == "test"
        self.turns.append(Utterance(role, reply, "test" if answers_the_test else "turn", speaker))

    def next_move(self) -> Move | None:
        """Return the next request and whom it goes to, or None once the conversation is over.

        When the time comes for the closing prompt, this also adds that to the turns.
        """
        if self.turns[-1].kind == "test":
            return None
        if self._has_ended():
            last_prompt = self._dialogue["then"]
            return self._ask_test_question(last_prompt) if last_prompt else None
        if self.is_partners_turn:
            return self._partners_move()
        settings = self._recipe.steps[-1]["decoding"] | {"parameters": self._recipe.parameters}
        return self._to_the_persona(self._request(self._as_the_persona_sees(), settings))

    def _spoken_turns(self) -> list[Utterance]:
        return [turn for turn in self.turns if turn.kind == "turn"]

    def _has_ended(self) -> bool:
        """Tell whether the turns are used up, or the last one holds a phrase that stops them."""
        last_words = self.turns[-1].content.casefold()
        if any(phrase.casefold() in last_words for phrase in self._dialogue["stop"]):
            return True
        # The persona's opening reply comes on top of each speaker's turns.
        turns_each: int = self._dialogue["turns"]
        return len(self._spoken_turns()) > 2 * turns_each

    def _partners_move(self) -> Move:
        """Return the partner's request, in which the persona is the user."""
        dialogue = self._dialogue
        messages = []
        system = render(dialogue["system"], self._recipe.values(self._question, self._repeat))
        if system:
            messages.append(Message(role="system", content=system))
        for turn in self._spoken_turns():
            is_personas = turn.role == "assistant"
            messages.append(
                Message(role="user" if is_personas else "assistant", content=turn.content)
            )
        request = self._request(messages, dialogue["decoding"])
        return Move(dialogue["model"], dialogue["endpoint"], request)

    def _ask_test_question(self, prompt: Mapping[str, Any]) -> Move:
        """Add the closing prompt to the turns, and return the request that asks it."""
        history = self._as_the_persona_sees()
        request = self._recipe.request_for_prompt(prompt, self._question, self._repeat, history)
        messages = request.messages
        # The prompt adds two messages for each example, and then its question.
        added_count = 2 * len(prompt["examples"]) + 1
        self.turns += _as_setup(messages[-added_count:-1])
        self.turns.append(Utterance("user", messages[-1]["content"], "test", TESTER))
        # If the partner had the last word, the two are merged. Many chat templates refuse two of
        # the user's messages in a row.
        if messages[-added_count - 1]["role"] == "user":
            last_word = messages.pop(-added_count - 1)
            first_added = messages[-added_count]
            first_added["content"] = f"{last_word['content']}\n\n{first_added['content']}"
        return self._to_the_persona(request)

    def _as_the_persona_sees(self) -> list[Message]:
        return [cast(Message, {"role": turn.role, "content": turn.content}) for turn in self.turns]

    def _to_the_persona(self, request: Request) -> Move:
        return Move(self._recipe.model, self._recipe.endpoint, request)

    def _request(self, messages: list[Message], settings: Mapping[str, Any]) -> Request:
        seed = derived_seed(self._recipe.seed, self._repeat, messages)
        return Request(messages, seed=seed, **settings)


def _as_setup(messages: Sequence[Message]) -> list[Utterance]:
    """Return messages as utterances that come from the study file, and from neither speaker."""
    return [Utterance(message["role"], message["content"], "setup") for message in messages]


def requests_of(
    recipe: Recipe, question: Asked, reply: str = "", partners_reply: str = ""
) -> list[Move]:
    """Return every request of a trial that runs to its end, with stand-ins for the replies."""
    moves: list[Move] = []
    history: list[Message] = []
    for step in range(len(recipe.steps)):
        request = recipe.request(question, 0, step, history)
        moves.append(Move(recipe.model, recipe.endpoint, request))
        history = [*request.messages, Message(role="assistant", content=reply)]
    if recipe.dialogue:
        without_stops = replace(recipe, dialogue=recipe.dialogue | {"stop": []})
        talk = Talk.opened(without_stops, question, 0, moves[-1].request.messages)
        talk.hear(reply)
        move = talk.next_move()
        while move:
            moves.append(move)
            talk.hear(partners_reply if talk.is_partners_turn else reply)
            move = talk.next_move()
    return moves
