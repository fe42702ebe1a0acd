"""The ciphers by name."""

from collections.abc import Callable
from typing import NamedTuple

from veilboost_common.data.cache import Cache
from veilboost_common.data.candidates import Candidates
from veilboost_common.protocols.lattice import LatticeAnswerer, LatticeAsker
from veilboost_common.protocols.ot_setup import Party
from veilboost_common.protocols.paillier import PaillierAnswerer, PaillierAsker
from veilboost_common.protocols.product import Answerer, Asker, ProductShape


class Cipher(NamedTuple):
    asker: Callable[[Party, ProductShape, Cache], Asker]
    answerer: Callable[[Party, Candidates, Cache], Answerer]


CIPHERS = {
    "lattice": Cipher(LatticeAsker, LatticeAnswerer),
    "paillier": Cipher(PaillierAsker, PaillierAnswerer),
}
