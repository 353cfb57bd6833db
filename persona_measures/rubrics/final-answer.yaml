name: final-answer
title: Accuracy, as raters read it
unit: single
show: [answer]
instructions: |
  Find the answer that the response ends on, and compare it with the right answer, which is shown above the question.
  You need not check the working. Another way of writing the same thing matches: 1/2 and 0.5, or an option's letter
  and its text.
criteria:
  matches:
    question: Does the response's final answer match the right one?
    labels:
      "yes": It ends on one answer, and that is the right one.
      "no": It ends on another answer, on several, or on none.
