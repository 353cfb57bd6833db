"""Models that need no download."""

import tokenizers
import transformers

_TEXT = (
    "you are a quick slow student who adds takes apples boxes from the shop and counts how many "
    "left"
)
WORDS = _TEXT.split()


def word_tokenizer(size=0):
    """One token a word, filled up to `size` with made-up ones."""
    words = ["?", "Answer", ":", *"ABCD", *WORDS]
    words += ["Score", *"123"] * (size > 0)
    words += [f"w{index}" for index in range(len(words), size)]
    core = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="?")
    )
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core)
