"""2D-TAN (Zhang et al., 2020), which scores every candidate moment on a map of starts by ends.

A video is divided into N clips. A cell of the N x N map is the moment from one clip to another.
"""
