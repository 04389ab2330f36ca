#!/bin/sh
# Synthesises the README's sample and the longer one, for tests and `doctor`. Needs espeak-ng and FFmpeg.
set -eu
cd "$(dirname "$0")/.."
say() { espeak-ng -v en-us -s 150 --stdout "$@"; }
say "Thank you for listening. Have a wonderful day." |
    ffmpeg -v error -y -i - -ar 16000 -bitexact docs/hello.flac
say -f tests/data/story.txt |
    ffmpeg -v error -y -i - -ar 16000 -b:a 32k -bitexact mlx_speech/audio/story.opus
