"""Corpora on disk to Kaldi data directories (stage 1), and the checks that keep test data out of training."""

from espnet2_realtse.corpora.leakage import check_disjoint, check_trainable
from espnet2_realtse.corpora.preparation import prepare
from espnet2_realtse.corpora.variables import LOCATIONS, VARIABLES

__all__ = ["LOCATIONS", "VARIABLES", "check_disjoint", "check_trainable", "prepare"]
