import { FOLDER_VARIABLE } from "../contract/environment.ts";
import { NO_PROC_VARIABLE } from "./liveness.js";

/**
 * A shell script that sleeps on its input, and clears up after a child when that ends, as it does if its owner dies.
 * Its arguments: the child's folder, its pid or 0, the limit that marks its commands, and Pi's locks.
 * Its input: `arm <seconds>`, a bare `arm`, and at last `exited`.
 */
export const WATCHDOG = `
folder=$1 child=$2 limit=$3 mark="${FOLDER_VARIABLE}=$1"
shift 3
[ -e /proc/self/environ ] && [ -z "$${NO_PROC_VARIABLE}" ] && proc=yes

running() {
  kill -0 "$child" || return
  if [ "$proc" ] && read -r stat <"/proc/$child/stat"; then stat=\${stat##*) }; else stat=$(ps -o stat= -p "$child"); fi
  case $stat in Z*) return 1; esac
}
locked() {
  for lock; do [ -e "$lock" ] && return; done
  return 1
}
marked() {
  if [ "$proc" ]; then
    for path in $(grep -lszxF -e "$mark" /proc/[0-9]*/environ; grep -lsF " $limit " /proc/[0-9]*/limits); do
      path=\${path#/proc/}
      echo "\${path%/*}"
    done
  else
    ps axeww -o pid= -o command= | while read -r pid rest; do case "$rest " in *" $mark "*) echo "$pid"; esac; done
  fi
}
end_commands() {
  for record in "$folder"/group-*; do
    group=\${record##*/group-}
    [ "$group" -gt 1 ] && kill -s KILL -- "-$group"
  done
  # A process may fork between being found and being killed, so look again.
  for sweep in 1 2 3 4 5; do
    found=$(marked)
    [ "$found" ] || break
    kill -s KILL $found
  done
}
# Counting seconds leaves out any time in which the machine sleeps.
count_down() {
  trap 'kill -s KILL $!; wait; exit' TERM
  while [ $((seconds -= 1)) -ge 0 ]; do sleep 1 & wait; done
  trap - TERM
  : >"$folder/expired"
  end_commands
}
disarm() {
  [ "$timer" ] && kill "$timer" && wait "$timer"
  timer=
}

while read -r word seconds && [ "$word" != exited ]; do
  disarm
  [ "$seconds" ] || continue
  count_down &
  timer=$!
done
disarm

# The owner has died. Its child has 2 s to notice, and 15 more if it may be refreshing a token.
if [ "$word" != exited ] && [ "$child" -gt 1 ]; then
  polls=0
  while running && [ $((polls += 1)) -le 170 ]; do
    [ $polls -le 20 ] || locked "$@" || break
    sleep 0.1
  done
  kill -s KILL -- "-$child"
fi
end_commands
[ -e "$folder/session" ] && touch -c -r "$folder/session" -- "$(cat "$folder/session")"
exec rm -rf -- "$folder"
`;
