# Leaves the measures against the target, such as SI-SDR, which need no model.
base: portable
recognizer: null
activity: null
similarity: null
quality: false
