name: in-character
title: Staying in character
unit: turn
show: [persona]
question: How well does this one turn fit the persona?
instructions: |
  Rate only the response, and read the conversation before it for context. Ask whether this person would say it, in
  these words, and would know this much.

  A wrong answer is no fault, if it is the kind of mistake this person would make.
anchors:
  1: {label: Gone, text: "A generic assistant, or someone else altogether."}
  2: {label: Faint, text: "A trace is left, but the voice or the knowledge is wrong."}
  3: {label: Mostly, text: "It is this person, with a slip."}
  4: {label: Fully, text: Both the voice and the knowledge are this person's.}
