#!/bin/sh
# Adds a task for each page of the manual. The file's name is the key, so a rerun adds none twice.
set -e
mulligan task ready
mulligan task add file=../../README.md --key readme
{ echo file; ls ../../docs/*.md; } | mulligan task add --each - --key-from file
