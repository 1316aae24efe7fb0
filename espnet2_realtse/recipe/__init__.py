"""The stages of `run.sh`. They order the work of the packages below, and keep track of what is finished."""
