"""What users do from start to finish, written once for desktop Slicer and for the test host.

A journey is a function of an `app` (a `user.User`) and an empty folder. It uses nothing that Slicer lacks, so no
pytest, and it imports `slicer` and `qt` only when it runs.
"""

from journeys import arteries_veins, chest, dicom, labelling, segments, vessels

JOURNEYS = {
    journey.__name__: journey
    for journey in (
        chest.decline_the_weights_and_cancel,
        chest.from_a_ct_to_segment_volumes,
        chest.edit_lungs_and_lobes,
        segments.correct_the_names,
        segments.move_a_fissure_and_state_an_operation,
        arteries_veins.correct_arteries_and_veins,
        segments.plan_and_paint_borders,
        segments.go_through_a_review_list,
        dicom.export_for_a_dicom_series,
        dicom.send_a_theatre_sheet_to_the_pacs,
        vessels.from_slices_to_measures,
        labelling.label_and_add_nodules,
    )
}
