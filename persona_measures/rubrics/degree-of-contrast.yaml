name: degree-of-contrast
title: Degree of contrast
unit: pair
question: How differently do the two responses work through the problem?
instructions: |
  Two responses answer the same question. Compare how each gets to its answer, on three things:

  - **Reasoning style.** Is the method direct and general, or roundabout, such as counting up or guessing?
  - **Hesitation.** Does the writer sound sure, or doubt, stall and go back on steps?
  - **Flow of logic.** Does each step follow from the last, or are there jumps, slips and loose ends?

  Rate how far apart the two are, not which is better. Their order means nothing. A difference in length,
  dialect or final answer is not contrast by itself, and neither is anything a writer says about who they are.
identical: 1
anchors:
  1:
    label: No contrast
    text: Much the same method, confidence and flow. One writer could have produced both.
  2:
    label: Some contrast
    text: A clear difference in one of the three, or slight differences in several.
  3:
    label: Strong contrast
    text: Clear differences in at least two of the three. They read as writers of very different skill.
