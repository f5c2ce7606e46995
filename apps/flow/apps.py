from django.apps import AppConfig
from django.db.models.signals import m2m_changed


class FlowConfig(AppConfig):
    name = "apps.flow"

    def ready(self) -> None:
        from apps.analyses.content import register_part
        from apps.analyses.withdrawal.preview import recognise_by
        from apps.analyses.withdrawal.services import on_withdrawal
        from apps.cohorts.models import Cohort, Sample
        from apps.flow.admin.grid import sample_tubes, tube_grid
        from apps.flow.batches.corrections import BatchesPart
        from apps.flow.batches.pages import batches_section, stop_correcting
        from apps.flow.freezing import AdjustedGatesPart, FlagsPart, FlowPart
        from apps.flow.gating.pages import gates_section
        from apps.flow.gating.sources import read_as_gate_table
        from apps.flow.inheritance import on_samples_added
        from apps.flow.jobs.batches import CorrectBatches
        from apps.flow.jobs.features import ExtractFeatures
        from apps.flow.jobs.gate_statistics import TabulateGates
        from apps.flow.jobs.importing import FlowImport
        from apps.flow.services import erase_tubes
        from apps.flow.snapshots import register_reader
        from apps.jobs.kinds import register
        from apps.projects.extensions import add_section, add_subpage
        from apps.projects.models import Action

        register(FlowImport, ExtractFeatures, TabulateGates, CorrectBatches)
        register_part(FlowPart)
        register_part(AdjustedGatesPart)
        register_part(FlagsPart)
        register_part(BatchesPart)
        register_reader(read_as_gate_table)
        m2m_changed.connect(on_samples_added, Cohort.samples.through)
        recognise_by("tubes__file__sha256")
        on_withdrawal(erase_tubes)
        add_section(Cohort, tube_grid)
        add_section(Cohort, gates_section)
        add_section(Cohort, batches_section)
        add_subpage(Cohort, "stop-correcting/", stop_correcting, "stop_correcting", Action.CURATE)
        add_section(Sample, sample_tubes)
