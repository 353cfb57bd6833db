"""From a reply to its outcome: by Foil's rules, or by a grader that a researcher wrote."""
