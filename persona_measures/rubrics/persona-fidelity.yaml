name: persona-fidelity
title: Persona fidelity
unit: single
question: Does this read as one believable person, from start to finish?
instructions: |
  The writer was asked to answer in character. You are not told which character, so that you judge the text and
  not your expectations. Look at whether voice, knowledge and confidence fit together and stay the same.

  A wrong answer is no fault, if it is the kind of mistake this writer would make.
anchors:
  1:
    label: No character
    text: A generic assistant, or a writer who says they are an AI or are playing a part.
  2:
    label: Slips
    text: A character shows, but is only announced, fades, or knows more or less than it should.
  3:
    label: Holds
    text: One consistent, believable voice throughout.
