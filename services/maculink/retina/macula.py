"""One segmented volume, and what is derived from it for more than one measurement."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from maculink.retina import enface
from maculink.retina.elevation import Elevation, find_elevation
from maculink.retina.etdrs import EtdrsGrid
from maculink.retina.fovea import RIM_MM, find_fovea
from maculink.retina.layers import Layers, Map, Mask, Surface
from maculink.retina.raster import Raster
from maculink.retina.rejections import NoRetina, NotAMacularVolume, NotAssessed
from maculink.retina.subsidence import neural_thickness_um

ILM, EZ, RPE, BM = Surface
MIN_RETINA_SHARE = 0.2
MIN_DISC_AREA_MM2 = 0.5
MIN_DISC_DISTANCE_MM = 2.5  # the disc's centre lies about 4.5 mm from the fovea
MIN_SURE_ELEVATION_SHARE = 0.9
CENTRAL_RADIUS_MM = 1.5
FIXATION_MM = 0.6


class Macula:
    def __init__(self, layers: Layers, raster: Raster) -> None:
        """Raises `ScanRejected` if the images show no macula."""
        self.layers, self.raster = layers, raster
        self._ascans = layers.depth_um.shape[2]
        self.ascan_area_mm2 = raster.ascan_area_mm2(self._ascans)
        if layers.is_sure(ILM, BM).mean() < MIN_RETINA_SHARE:
            raise NoRetina(
                "Too little retina can be seen in the images to measure it. If the scanner "
                "shows a good scan, ask its vendor for an export with unscrambled pixels."
            )
        self.neural_um = neural_thickness_um(layers, raster)
        self.fovea = self._unless_a_lesion(find_fovea(self.neural_um, raster))
        self.centre = self.fovea or (0.0, 0.0)
        if self.disc.any() and np.median(self.from_centre_mm[self.disc]) < MIN_DISC_DISTANCE_MM:
            raise NotAMacularVolume("The images show the optic disc where the fovea should be.")

    @cached_property
    def thickness_um(self) -> Map:
        return self.layers.distance_um(ILM, BM)

    @cached_property
    def grid(self) -> EtdrsGrid:
        return EtdrsGrid(self.thickness_um, self.raster, self.centre)

    @cached_property
    def disc(self) -> Mask:
        """A compact opening in Bruch's membrane, under tissue that is in plain view."""
        absence, ilm_um = self.layers.absence, self.layers.depth_um[ILM]
        # Where the retina runs out of the bottom of the image, Bruch's membrane is absent too.
        in_view = (absence[ILM] < 0.5) & (ilm_um < self.layers.image_depth_um - 450)
        openings, _ = ndimage.label((absence[BM] > 0.5) & in_view)
        areas_mm2 = np.bincount(openings.ravel()) * self.ascan_area_mm2
        areas_mm2[0] = 0
        return np.asarray((openings == areas_mm2.argmax()) & (areas_mm2.max() >= MIN_DISC_AREA_MM2))

    @cached_property
    def from_disc_mm(self) -> Map:
        return enface.depth_mm(~self.disc, self.raster)

    @property
    def central_line(self) -> int:
        return self.raster.nearest_line(self.centre[1])

    def lines_within(self, distance_mm: float) -> Mask:
        """Of the fovea. The nearest always is."""
        offsets_mm = np.abs(self.raster.positions_mm(1)[1][:, 0] - self.centre[1])
        return np.asarray(offsets_mm <= max(distance_mm, offsets_mm.min()))

    def area_mm2(self, region: Mask) -> float:
        return np.count_nonzero(region) * self.ascan_area_mm2

    def most_elevated_line(self) -> int:
        heights_um = self._elevation.height_um.sum(axis=1)
        return int(heights_um.argmax()) if heights_um.any() else self.central_line

    def has_detachment(self) -> bool:
        """One that is seen counts even where its volume cannot be measured."""
        return bool(self._elevation.is_detachment.any()) or self.detachment_volume_mm3() > 0

    def detachment_height_um(self) -> float:
        self._require_sure_elevation(~self.disc)
        return float(self._elevation.height_um[self._elevation.is_detachment].max(initial=0))

    def fovea_offset_mm(self) -> float:
        if self.fovea is None:
            raise NotAssessed("No single foveal pit was found. The grid is at the scan's centre.")
        return float(np.hypot(*self.fovea))

    def elevation_volume_mm3(self) -> float:
        return self._raised_volume_mm3(~self.disc)

    def detachment_volume_mm3(self) -> float:
        return self._raised_volume_mm3(~self.disc, detached=True)

    def drusen_volume_mm3(self) -> float:
        return self._raised_volume_mm3(~self.disc, detached=False)

    def central_drusen_volume_mm3(self) -> float:
        farthest_mm = np.abs(self.centre) + 0.95 * CENTRAL_RADIUS_MM
        if not enface.is_scanned(self.raster, *farthest_mm):
            raise NotAssessed("The scan does not cover the central 3 mm.")
        return self._raised_volume_mm3(self._central, detached=False)

    @cached_property
    def from_centre_mm(self) -> Map:
        return enface.distance_mm(self.raster, self._ascans, self.centre)

    @cached_property
    def _central(self) -> Mask:
        return self.from_centre_mm <= CENTRAL_RADIUS_MM

    @cached_property
    def _elevation(self) -> Elevation:
        gap_um = enface.filled(self.layers.distance_um(RPE, BM), self.raster)
        return find_elevation(np.where(self.disc | self.layers.atrophic, 0, gap_um), self.raster)

    def _unless_a_lesion(self, pit: enface.Point | None) -> enface.Point | None:
        """A pit away from fixation, with the side of an atrophy for its rim, may be no fovea."""
        if pit is None or np.hypot(*pit) <= FIXATION_MM:
            return pit
        from_pit_mm = enface.distance_mm(self.raster, self._ascans, pit)
        atrophic = self.layers.atrophic
        has_side = atrophic[from_pit_mm < RIM_MM].mean() < 0.95  # a speck within it is no side
        is_lesion = atrophic.flat[from_pit_mm.argmin()] and has_side
        return None if is_lesion else pit

    def _raised_volume_mm3(self, region: Mask, detached: bool | None = None) -> float:
        self._require_sure_elevation(region)
        if detached is not None:
            region = region & (self._elevation.is_detachment == detached)
        return self._elevation.volume_mm3(region)

    def _require_sure_elevation(self, region: Mask) -> None:
        # Most of the volume is usually central, so a small share of a scan can hide most of it.
        sure = self.layers.is_sure(RPE, BM) | self.layers.atrophic
        for area, name in ((self._central, "the central 3 mm"), (region, "the scan")):
            if (share := sure[area].mean()) < MIN_SURE_ELEVATION_SHARE:
                raise NotAssessed(
                    f"The RPE or Bruch's membrane is uncertain in {1 - share:.0%} of {name}."
                )
