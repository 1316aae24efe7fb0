# shellcheck shell=bash
# The corpora of stage 1; docs/corpora.md has their layouts. With none named, it makes a demo corpus.
# Write a value after ":-", as in AMI=${AMI:-/corpora/ami}, or set it for one run: AMI=/corpora/ami ./run.sh
# A relative path starts at the folder in which run.sh is called.

# Your own data. Separate several paths with ":".
OWN_CORPUS=${OWN_CORPUS:-}      # one folder with any of speech/, meetings/, noise/, rir/ and REAL-T roots
OWN_SPEECH=${OWN_SPEECH:-}      # a folder of speakers, a manifest, or a Kaldi data directory
OWN_MEETINGS=${OWN_MEETINGS:-}  # audio with RTTM, or a Kaldi data directory with segments
OWN_NOISE=${OWN_NOISE:-}        # a folder or a manifest
OWN_RIR=${OWN_RIR:-}            # likewise; measured room responses

# Test sets. The meetings and speakers that they use are kept out of training and validation.
TEST_PAIRS=${TEST_PAIRS:-}      # a list of pairs to mix, or a Kaldi directory of ready pairs
REAL_T=${REAL_T:-}              # the challenge's DEV, EVAL1 and EVAL2: a path, or "downloads" (7 GB)

# Open corpora: a path, or "downloads" to fetch them into downloads/. Sizes are of what stays on the disk.
LIBRISPEECH=${LIBRISPEECH:-}    # 7 GB; 61 GB with all parts
VCTK=${VCTK:-}                  # 6 GB
WHAM=${WHAM:-}                  # 38 GB of noise
AISHELL4=${AISHELL4:-}          # 47 GB
ALIMEETING=${ALIMEETING:-}      # 148 GB
AMI=${AMI:-}                    # 42 GB
CHIME6=${CHIME6:-}              # 66 GB

# Corpora that you must ask their owners for: a path. Their audio is transcoded into downloads/transcoded/.
VOXCELEB2=${VOXCELEB2:-}        # about 170 GB more
LRS3=${LRS3:-}                  # about 30 GB more

# By default, all parts on the disk are used, and "train-clean-100 dev-clean test-clean" are downloaded.
LIBRISPEECH_PARTS=${LIBRISPEECH_PARTS:-}
# "true" also leaves out S19 and S20, which CHiME-7 moved to its evaluation set.
CHIME6_STRICT=${CHIME6_STRICT:-}
