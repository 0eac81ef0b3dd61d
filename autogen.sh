#!/bin/sh
# Generates configure in a git clone.
exec autoreconf --install "$(dirname "$0")"
