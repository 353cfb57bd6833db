import textwrap
from typing import Any

from django.core.management.base import CommandParser

from persona_site.management.base import FoilCommand, add_study_arguments, study_from
from persona_site.running.costs import plan_of


class Command(FoilCommand):
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        add_study_arguments(parser)
        parser.add_argument("--json", action="store_true", help="print JSON")

    def handle(self, **options: Any) -> None:
        plan = plan_of(study_from(options))
        if options["json"]:
            return self.say_json(plan)
        for sample in plan["samples"]:
            self.say("Sample: " + ", ".join(f"{factor}={level}" for factor, level in sample["levels"].items()))
            for message in sample["messages"]:
                self.say(f"  {message['role']:<10} {textwrap.indent(message['content'], ' ' * 13).strip()}")
            self.say()
        self.say(
            f"{plan['name']}: {plan['conditions']:,} conditions × {plan['questions']:,} questions "
            f"(of {plan['questions_available']:,}) × {plan['repeats']:,} repeats = {plan['trials']:,} trials"
        )
        if plan["questions_repeated"]:
            self.say(f"{plan['questions_repeated']:,} rows repeat an earlier question, which is asked once.")
        for row in plan["by_model"]:
            self.say(
                f"  {row['work']:<9} {row['model']}: {_cost(row, row['prompt_tokens'] + row['completion_tokens'])}"
            )
        self.say(f"In all: {_cost(plan, plan['tokens'])}. Tokens assume that every reply runs to its limit.")
        if plan["probes"]:
            self.say("Probes add up to one local call per condition and question, once the replies are in.")
        for name in plan["over_budget"]:
            self.say(f"That is more than the budget in {name}; the study would pause there.")
        return None


def _cost(row: dict[str, Any], tokens: int) -> str:
    money = "" if row["money"] is None else f", costing up to {row['money']:,.2f}"
    return f"{row['calls']:,} calls, up to about {tokens:,} tokens{money}"
