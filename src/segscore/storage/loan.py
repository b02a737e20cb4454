"""A matrix that is copied only if it must be. With many classes, the copy costs more than the scores."""

from __future__ import annotations

import weakref

from segscore.support.arrays import AnyArray
from segscore.support.threads import LOCK


class Loan:
    """An array that, while `live`, is a NumPy view of counts that their owner may want to change."""

    def __init__(self, array: AnyArray, live: bool = False) -> None:
        self.array, self._live = array, live

    def settle(self) -> AnyArray:
        """The array, as a copy that the owner will not change."""
        with LOCK:
            if self._live:
                self.array, self._live = self.array.copy(), False
            return self.array


class Lender:
    """Whoever changes the counts first calls `recall`. Call both methods with `LOCK` held."""

    def __init__(self) -> None:
        self.loans: list[weakref.ref[Loan]] = []

    def lend(self, view: AnyArray) -> Loan:
        loan = Loan(view, live=True)
        self.loans = [*(each for each in self.loans if each()), weakref.ref(loan)]
        return loan

    def recall(self) -> None:
        for each in self.loans:
            if loan := each():
                loan.settle()
        self.loans = []
