"""The command `foil campaign`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser
from typing_extensions import override

from annotation.campaigns.plan import CampaignPlan
from persona_site.management.base import FoilCommand, add_json, add_name, load_study
from persona_site.management.flags import add_flags
from persona_site.operations import campaigns, sentences
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import NewCampaign

_PLAN_OPTIONS = (
    "ratings",
    "sample",
    "raters",
    "limit",
    "seed",
    "rubric",
    "mask",
    "mask_terms",
    "mask_pair",
    "check_every",
    "check_kind",
)
_INVITATION_OPTIONS = ("invite", "label", "days")


class Command(FoilCommand):
    """Opens a rating campaign, adds to one, or previews its mask."""

    @override
    def add_arguments(self, parser: CommandParser) -> None:
        add_name(parser)
        add_flags(parser, CampaignPlan, only=_PLAN_OPTIONS)
        add_flags(parser, NewCampaign, only=_INVITATION_OPTIONS)
        parser.add_argument(
            "--file",
            type=Path,
            help="a campaign file: consent, questionnaire, practice, checks, Prolific",
        )
        parser.add_argument(
            "--add-to", metavar="ID", help="add --sample items and --invite links to this campaign"
        )
        parser.add_argument(
            "--preview-mask",
            action="store_true",
            help="show what would be masked, and open nothing",
        )
        add_json(parser)

    def handle(self, name: str, **options: Any) -> None:
        """Open or enlarge the campaign and print its links, or only show its mask."""
        study = load_study(name)
        chosen = {
            option: options[option]
            for option in (*_PLAN_OPTIONS, *_INVITATION_OPTIONS, "file", "add_to")
        }
        if options["preview_mask"]:
            request, folder = campaigns.new_campaign(chosen)
            check = campaigns.preview_mask(COMMAND_LINE, study, request, folder)
            if options["json"]:
                self.say_json(check)
            else:
                self.say(sentences.mask_check(check))
            return

        opened = campaigns.open_or_extend(COMMAND_LINE, study, chosen)
        for note in opened["notes"]:
            self.tell(note)
        if opened["masked"] and study.judges.exists():
            self.tell(f"To have the judges score the masked text too: foil resume {name}")
        if options["json"]:
            self.say_json(opened)
        else:
            self._print_campaign(opened, options["label"] or [])

    def _print_campaign(self, opened: campaigns.OpenedCampaign, labels: list[str]) -> None:
        """Print a campaign's size, and its links."""
        if opened["budget"]:
            design = sentences.budget(opened["budget"])
        else:
            design = f"{opened['items']:,} items, {opened['raters']} raters each."
        self.say(f"Campaign {opened['campaign']}: {design}")
        if opened["invitations"]:
            self.tell("Raters can open their links while 'foil serve' is running.")
            self.say(sentences.invitations(opened, labels))
        if opened["prolific"]:
            self.say(f"Study link for Prolific: {opened['prolific']}")
