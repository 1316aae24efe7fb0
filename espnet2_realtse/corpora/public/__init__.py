"""The public corpora, one file each. A reader lists files and reads annotations; stage 1 checks the audio.

lhotse supplies the meeting lists, annotation parsers and text rules where it has them. Its `prepare_*`
functions are not called: they take in the parts that must not be trained on, skip some faulty files
without counting them, and stop at others.
"""
