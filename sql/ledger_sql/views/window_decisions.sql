/*
description = "The rows of the verdict stage that are undated or in the window."
inputs = ["decision_verdicts"]
*/
select * from decision_verdicts where in_window
