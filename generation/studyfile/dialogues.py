"""Who speaks next in a conversation, and what they are sent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from generation.backends.base import Message, Request
from generation.studyfile.recipes import Recipe
from generation.studyfile.templates import render
from persona_core.keys import derived_seed
from persona_core.text.conversations import Utterance
from persona_measures.measures.grading.graders import Asked

TESTER = "Test question"


class Move(NamedTuple):
    model: str
    endpoint: str
    request: Request


class Talk:
    """One trial's conversation. `turns` is all that has been said, and grows as the talk goes on."""

    def __init__(
        self, recipe: Recipe, question: Asked, repeat: int, turns: Sequence[Utterance]
    ) -> None:
        assert recipe.dialogue is not None
        self._recipe, self._dialogue, self._question, self._repeat = (
            recipe,
            recipe.dialogue,
            question,
            repeat,
        )
        self.turns = list(turns)

    @classmethod
    def opened(
        cls, recipe: Recipe, question: Asked, repeat: int, opening: Sequence[Message]
    ) -> "Talk":
        return cls(
            recipe,
            question,
            repeat,
            [Utterance(each["role"], each["content"], "setup") for each in opening],
        )

    @property
    def is_partners_turn(self) -> bool:
        return self.turns[-1].role == "assistant"

    def hear(self, reply: str) -> None:
        """`reply` must be without the speaker's thinking."""
        role = "user" if self.is_partners_turn else "assistant"
        kind = self.turns[-1].kind
        self.turns.append(
            Utterance(
                role, reply, kind if kind == "test" else "turn", self._dialogue["names"][role]
            )
        )

    def next_move(self) -> Move | None:
        """None once it is over."""
        dialogue, last = self._dialogue, self.turns[-1]
        if last.kind == "test":
            return None
        said = [each for each in self.turns if each.kind == "turn"]
        stopped = any(phrase.casefold() in last.content.casefold() for phrase in dialogue["stop"])
        if stopped or len(said) > 2 * dialogue["turns"]:
            return self._test(dialogue["then"]) if dialogue["then"] else None
        if not self.is_partners_turn:
            own = self._recipe.steps[-1]["decoding"] | {"parameters": self._recipe.parameters}
            return self._persona(self._request(self._as_the_persona_sees(), own))
        system = render(dialogue["system"], self._recipe.values(self._question, self._repeat))
        messages = [Message(role="system", content=system)] * bool(system)
        messages += [
            Message(role="user" if e.role == "assistant" else "assistant", content=e.content)
            for e in said
        ]
        return Move(
            dialogue["model"], dialogue["endpoint"], self._request(messages, dialogue["decoding"])
        )

    def _test(self, prompt: Mapping[str, Any]) -> Move:
        request = self._recipe.asking(
            prompt, self._question, self._repeat, self._as_the_persona_sees()
        )
        messages, added = request.messages, 2 * len(prompt["examples"]) + 1
        self.turns += [
            Utterance(each["role"], each["content"], "setup") for each in messages[-added:-1]
        ]
        self.turns.append(Utterance("user", messages[-1]["content"], "test", TESTER))
        if messages[-added - 1]["role"] == "user":
            # The partner had the last word, and many chat templates refuse two of the user's messages in a row.
            ended, asked = messages.pop(-added - 1), messages[-added]
            asked["content"] = f"{ended['content']}\n\n{asked['content']}"
        return self._persona(request)

    def _as_the_persona_sees(self) -> list[Message]:
        return [cast(Message, {"role": each.role, "content": each.content}) for each in self.turns]

    def _persona(self, request: Request) -> Move:
        return Move(self._recipe.model, self._recipe.endpoint, request)

    def _request(self, messages: list[Message], decoding: Mapping[str, Any]) -> Request:
        return Request(
            messages, seed=derived_seed(self._recipe.seed, self._repeat, messages), **decoding
        )


def requests_of(
    recipe: Recipe, question: Asked, reply: str = "", partners_reply: str = ""
) -> list[Move]:
    """Every request of a trial that runs to its end, with these standing in for what the models would say."""
    moves: list[Move] = []
    for step in range(len(recipe.steps)):
        history = (
            [*moves[-1].request.messages, Message(role="assistant", content=reply)] if moves else []
        )
        moves.append(
            Move(recipe.model, recipe.endpoint, recipe.request(question, 0, step, history))
        )
    if recipe.dialogue:
        endless = replace(recipe, dialogue=recipe.dialogue | {"stop": []})
        talk = Talk.opened(endless, question, 0, moves[-1].request.messages)
        talk.hear(reply)
        while move := talk.next_move():
            moves.append(move)
            talk.hear(partners_reply if talk.is_partners_turn else reply)
    return moves
