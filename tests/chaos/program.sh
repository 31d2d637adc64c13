# The harness's program. It notes its own start and end in the ledger, which is what a run is judged by.
ledger=$1 failures=$2 seconds=$3 is_exclusive=$4 lines=$5
run="$MULLIGAN_JOB_ID $MULLIGAN_TASK_INDEX $MULLIGAN_ATTEMPT $MULLIGAN_WORKER"
echo "start $run" >>"$ledger"
if [ "$is_exclusive" = true ]; then
  exec 9>"$ledger.locks/$MULLIGAN_JOB_ID"
  flock -n 9 || echo "overlap $run" >>"$ledger"
fi
echo "$run"
[ "$lines" = 0 ] || seq "$lines"
[ "$seconds" = 0 ] || setsid sleep "$seconds"
if [ "$MULLIGAN_ATTEMPT" -le "$failures" ]; then
  echo "failure $run" >>"$ledger"
  exit 1
fi
echo "success $run" >>"$ledger"
