"""misaki's own phonemes for each word of a text: `python misaki_phonemes.py < TEXT > TSV`.

It needs misaki's English extra and spaCy's en_core_web_sm, which the project does not install.
A sentence or paragraph goes on each line, and a blank line follows its words.
"""

import sys

from misaki import en, espeak

g2p = en.G2P(fallback=espeak.EspeakFallback(british=False))
for line in filter(str.strip, sys.stdin):
    word = sound = ""
    for token in g2p(" ".join(line.split()) + " ")[1]:
        word, sound = word + token.text, sound + (token.phonemes or "")
        if token.whitespace:
            print(word, sound, sep="\t")
            word = sound = ""
    print()
