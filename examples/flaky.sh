#!/bin/sh
# Fails twice, then succeeds and leaves a result.
echo "Attempt $MULLIGAN_ATTEMPT on $MULLIGAN_WORKER"
if [ "$MULLIGAN_ATTEMPT" -lt 3 ]; then
  echo "The service is not up yet" >&2
  exit 75
fi
echo '{"rows": 42}' >"$MULLIGAN_RESULT_FILE"
