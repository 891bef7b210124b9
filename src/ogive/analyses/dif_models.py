"""The models of one DIF search, each nested in the model where every item differs."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ogive.analyses.dif_contrast import Contrast, Nesting, inherited
from ogive.analyses.irt_fitting import Fitted, Fitter
from ogive.errors import EstimationError
from ogive.estimation.submodels import LAST_GAIN, Peak, Submodel
from ogive.model.items import Item

Names = frozenset[str]
NONE: Names = frozenset()
MOST_CENTRES = 4


class Models:
    """A model is named by the items that differ, and those of them that keep one slope."""

    def __init__(self, fitter: Fitter, base: Fitted, contrast: Contrast) -> None:
        self.fitter, self.base, self.contrast = fitter, base, contrast
        self.testable = [item for item in base.scale.items if contrast.differences(item)]
        self._versions: dict[tuple[str, bool, bool], tuple[list[Item], Nesting]] = {}
        self._fits: dict[tuple[Names, Names], Fitted] = {}
        self._peaks: dict[tuple[Item, ...], Peak] = {}
        widest = {item.name: contrast.widest(item) for item in self.testable}
        items = (each for item in base.scale.items for each in widest.get(item.name, [item]))
        scale = replace(base.scale, items=tuple(items))
        self._family, self._labels = fitter.family(scale)
        self._family.centre_on(self._submodel(NONE, NONE, base)[1].start)
        self._fits[NONE, NONE] = base._replace(loglik=self._family.central_value)

    def centred(self, freed: Names, near: Fitted) -> Fitted:
        """The model in which these items differ. Models near it are quick from now on."""
        fitted = further = self.fitted(freed, NONE, near)
        for _ in range(MOST_CENTRES * bool(freed)):
            self._family.centre_on(self._submodel(freed, NONE, fitted := further)[1].start)
            with suppress(EstimationError):  # the new Hessian may find more to gain
                further = self._quickly(freed, NONE, fitted)
            self._fits[freed, NONE] = fitted = fitted._replace(loglik=further.loglik)
            if further.loglik < self._family.central_value + LAST_GAIN:
                break
        return fitted

    def fitted(self, freed: Names, same_slope: Names, near: Fitted) -> Fitted:
        if (freed, same_slope) not in self._fits:
            return self.again(freed, same_slope, near)
        return self._fits[freed, same_slope]

    def again(self, freed: Names, same_slope: Names, near: Fitted) -> Fitted:
        """From `near`, whatever an earlier start gave."""
        try:
            fitted = self._quickly(freed, same_slope, near)
        except EstimationError:  # the full optimiser says what is wrong if it fails too
            start = self._submodel(freed, same_slope, near)[0]
            fitted = self.fitter.fit(start.scale, start)[0]
        self._fits[freed, same_slope] = fitted
        return fitted

    def _quickly(self, freed: Names, same_slope: Names, near: Fitted) -> Fitted:
        start, submodel, own = self._submodel(freed, same_slope, near)
        peak = self._family.maximise(submodel, self._peaks.get(near.scale.items))
        self._peaks[start.scale.items], loglik = peak, peak.value
        pairs = zip(submodel.owner.tolist(), peak.theta.tolist(), strict=True)
        values = start.values | {own[k]: value for k, value in pairs if k >= 0}
        return Fitted(start.scale, values, loglik, self.fitter.capped(start.scale, values))

    def _submodel(
        self, freed: Names, same_slope: Names, near: Fitted
    ) -> tuple[Fitted, Submodel, list[str]]:
        """The model at starting values, its place in the largest model, and its own labels."""
        starts, items, nesting = dict(near.values), [], Nesting()
        present = {(item.name, item.slope_name, item.effects) for item in near.scale.items}
        for item in self.base.scale.items:
            versions, own = self._version(item, item.name in freed, item.name not in same_slope)
            for each in versions:
                if (each.name, each.slope_name, each.effects) not in present:
                    starts |= inherited(item, each, near.values)
            items += versions
            nesting |= own
        entries = [nesting.get(label, label) for label in self._labels]
        position: dict[str, int] = {}
        owner = [
            position.setdefault(e, len(position)) if isinstance(e, str) else -1 for e in entries
        ]
        start = [starts[entry] if isinstance(entry, str) else entry for entry in entries]
        scale = replace(self.base.scale, items=tuple(items))
        submodel = Submodel(np.array(owner), np.array(start, float))
        return near._replace(scale=scale, values=starts), submodel, list(position)

    def _version(self, item: Item, differs: bool, slope: bool) -> tuple[list[Item], Nesting]:
        key = (item.name, differs, slope)
        if key not in self._versions:
            versions = self.contrast.released(item, slope) if differs else [item]
            tested = self.contrast.differences(item)
            self._versions[key] = (
                versions,
                self.contrast.nesting(item, differs, slope) if tested else {},
            )
        return self._versions[key]
