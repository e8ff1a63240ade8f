# cython: language_level=3, boundscheck=False, wraparound=False
# distutils: language = c++
"""Binding of the C++ trees and kernels. Checks shapes, then releases the GIL; see _core.pyi."""

import threading

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy
from libcpp.map cimport map
from libcpp.string cimport string
from libcpp.vector cimport vector


cdef extern from "searcher.hpp" namespace "ctree" nogil:
    const double kRawActionLimit
    const float kMeanLimit, kWidening
    const int kColumns "ctree::Forest::kColumns"

    cdef cppclass ActionLayout:
        int width, max_slot_width, max_dimensions
        void add_slot(int, const vector[int]&) except +

    cdef cppclass Setting:
        string name, doc
        double value, low, high

    cdef cppclass RuleEntry:
        string name
        vector[Setting] settings

    vector[RuleEntry] rules()

    cdef cppclass Settings:
        Settings()
        Settings(const string&, const map[string, double]&) except +

    cdef struct Roots:
        int count
        const float* policy
        const float* value
        const int32_t* slot
        const int32_t* mover
        const uint8_t* present
        const uint8_t* legal
        const uint64_t* seed

    cdef struct Results:
        float* action
        float* target
        float* value
        float* gain

    cdef cppclass CForest "ctree::Forest":
        CForest(const ActionLayout&, const Settings&, int) except +
        void reset(const Roots&) except +
        int next_wave() except +
        void backup(const float*, const float*, const float*, const int32_t*, const float*) except +
        void summarise(const Results&) except +
        const vector[int32_t]& leaves()
        const vector[int32_t]& parents()
        const float* actions()
        vector[double] describe(int) except +
        int root_count()
        const int seats

    cdef cppclass CMlp "ctree::Mlp":
        CMlp(const vector[int]&) except +
        int inputs()
        int outputs()
        size_t parameter_count()
        size_t tape_width()
        void load(const float*)
        void forward(const float*, int, float*, float*) except +
        void backward(const float*, const float*, const float*, const float*, int, float*,
                      float*) except +

    cdef cppclass CNetwork "ctree::Network":
        const CMlp* dynamics
        const CMlp* value
        const CMlp* twin
        const CMlp* policy
        const CMlp* lstm
        const CMlp* prefix
        vector[float] value_bins, reward_bins
        float discount, min_std, max_std
        int prefix_horizon, seats
        int latent_size()
        int state_size()
        void check(const ActionLayout&) except +

    cdef cppclass Inference:
        Inference(const CNetwork&, const ActionLayout&) except +
        void predict(const float*, Py_ssize_t, int, float*, float*) except +
        void advance(float*, const float*, int, float*, float*, int32_t*) except +

    cdef cppclass CSearcher "ctree::Searcher":
        CSearcher(const ActionLayout&, const Settings&, int) except +
        void search(const CNetwork&, const float*, const Roots&, const Results&) except +
        CForest& forest()

    vector[string] c_available_kernels "ctree::available_kernels"()
    void c_use_kernels "ctree::use_kernels"(const string&) except +

cdef extern from "nn/threads.hpp" nogil:
    void c_set_threads "ctree::set_threads"(int)

cdef extern from "nn/product.hpp" nogil:
    cdef struct Strided "ctree::Strided":
        const float* data
        Py_ssize_t row_step, column_step

    void c_add_product "ctree::add_product"(
        Strided, Strided, int, int, int, float, float, float*) except +

cdef extern from "nn/losses.hpp" nogil:
    double c_two_hot_loss "ctree::two_hot_loss"(
        float*, float*, float*, float*, int, int, float*, float*) except +
    double c_gaussian_loss "ctree::gaussian_loss"(
        float*, float*, float*, float*, int, int, float, float, float*) except +
    void c_layer_norm "ctree::layer_norm"(float*, int, int, float*, float*)
    void c_layer_norm_backward "ctree::layer_norm_backward"(
        float*, float*, float*, int, int, float*)


RAW_ACTION_LIMIT = kRawActionLimit
MEAN_LIMIT = kMeanLimit
WIDENING = kWidening


cdef object checked(str name, values, dtype, tuple shape):
    """`values` as a contiguous array of `dtype`; raises unless it has `shape`."""
    array = np.ascontiguousarray(values, dtype=dtype)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, expected {shape}")
    return array


cdef void* address(array) except? NULL:
    """Start of a contiguous array's data. The caller keeps the array alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef float* floats(array) except? NULL:
    return <float*>address(array)


cdef tuple per_seat(int count, int seats):
    return tuple([count] if seats == 1 else [count, seats])


cdef ActionLayout to_layout(slots) except *:
    cdef ActionLayout layout
    for slot in slots:
        layout.add_slot(slot.width, list(slot.factors))
    return layout


cdef Settings to_settings(str rule, settings) except *:
    return Settings(rule.encode(), {name.encode(): value for name, value in settings.items()})


def search_rules():
    return {
        rule.name.decode(): [
            (one.name.decode(), one.value, one.low, one.high, one.doc.decode())
            for one in rule.settings
        ]
        for rule in rules()
    }


cdef object described(CForest& forest, int root, const ActionLayout& layout):
    return np.reshape(forest.describe(root), (-1, kColumns + layout.max_dimensions))


cdef tuple fill_roots(Roots* roots, int width, slot, present, legal, seed, mover):
    """Points `roots` at checked arrays, and returns them to be kept alive."""
    count = len(seed)
    kept = (
        checked("slot", slot, np.int32, (count,)),
        checked("present", present, np.bool_, (count, width)),
        checked("legal", legal, np.bool_, (count, width)),
        checked("seed", seed, np.uint64, (count,)),
        checked("mover", np.zeros(count) if mover is None else mover, np.int32, (count,)),
    )
    roots.count = count
    roots.slot = <int32_t*>address(kept[0])
    roots.present = <uint8_t*>address(kept[1])
    roots.legal = <uint8_t*>address(kept[2])
    roots.seed = <uint64_t*>address(kept[3])
    roots.mover = <int32_t*>address(kept[4])
    return kept


cdef tuple new_results(Results* results, const ActionLayout& layout, int count, int seats):
    arrays = (
        np.empty((count, layout.max_dimensions), np.float32),
        np.empty((count, 2, layout.max_slot_width), np.float32),
        np.empty(per_seat(count, seats), np.float32),
        np.empty(count, np.float32),
    )
    results.action = floats(arrays[0])
    results.target = floats(arrays[1])
    results.value = floats(arrays[2])
    results.gain = floats(arrays[3])
    return arrays


cdef class Forest:
    cdef CForest* forest
    cdef ActionLayout layout

    def __cinit__(self, slots, rule, settings, int capacity):
        self.layout = to_layout(slots)
        self.forest = new CForest(self.layout, to_settings(rule, settings), capacity)

    def __dealloc__(self):
        del self.forest

    def reset(self, policy, value, slot, present, legal, seed, mover=None):
        cdef Roots roots
        kept = fill_roots(&roots, self.layout.width, slot, present, legal, seed, mover)
        policy = checked("policy", policy, np.float32, (roots.count, 2, self.layout.width))
        value = checked("value", value, np.float32, per_seat(roots.count, self.forest.seats))
        roots.policy = floats(policy)
        roots.value = floats(value)
        with nogil:
            self.forest.reset(roots)
        del kept

    def next_wave(self):
        cdef size_t count
        with nogil:
            count = self.forest.next_wave()
        parents, leaves = np.empty(count, np.int32), np.empty(count, np.int32)
        actions = np.empty((count, self.layout.width), np.float32)
        if count:
            memcpy(address(parents), self.forest.parents().const_data(), 4 * count)
            memcpy(address(leaves), self.forest.leaves().const_data(), 4 * count)
            memcpy(address(actions), self.forest.actions(), 4 * count * self.layout.width)
        return parents, leaves, actions

    def backup(self, reward, discount, value, policy, mover=None):
        count = self.forest.leaves().size()
        reward = checked("reward", reward, np.float32, per_seat(count, self.forest.seats))
        discount = checked("discount", discount, np.float32, (count,))
        value = checked("value", value, np.float32, per_seat(count, self.forest.seats))
        mover = checked("mover", np.zeros(count) if mover is None else mover, np.int32, (count,))
        cdef int32_t* movers = <int32_t*>address(mover)
        policy = checked("policy", policy, np.float32, (count, 2, self.layout.width))
        cdef float* rewards = floats(reward)
        cdef float* discounts = floats(discount)
        cdef float* values = floats(value)
        cdef float* policies = floats(policy)
        with nogil:
            self.forest.backup(rewards, discounts, values, movers, policies)

    def summarise(self):
        cdef Results results
        arrays = new_results(&results, self.layout, self.forest.root_count(), self.forest.seats)
        with nogil:
            self.forest.summarise(results)
        return arrays

    def describe(self, int root):
        return described(self.forest[0], root, self.layout)


cdef object aligned_floats(size_t count):
    spare = np.empty(count + 16, np.float32)
    cdef size_t skip = (64 - <size_t>address(spare) % 64) % 64 // 4
    return spare[skip:skip + count]


cdef class Mlp:
    cdef CMlp* mlp
    cdef tuple sizes
    # The packed weights and the scratch belong to one call at a time.
    cdef object lock

    def __cinit__(self, sizes):
        self.sizes = tuple(sizes)
        self.mlp = new CMlp(list(sizes))
        self.lock = threading.Lock()

    def __dealloc__(self):
        del self.mlp

    def __reduce__(self):
        return Mlp, (self.sizes,)

    cdef object checked_parameters(self, parameters):
        return checked("parameters", parameters, np.float32, (self.mlp.parameter_count(),))

    def load(self, parameters):
        parameters = self.checked_parameters(parameters)
        with self.lock:
            self.mlp.load(floats(parameters))

    def forward(self, parameters, x, bint record=False):
        cdef int rows = len(x)
        parameters = self.checked_parameters(parameters)
        x = checked("the input", x, np.float32, (rows, self.mlp.inputs()))
        y = np.empty((rows, self.mlp.outputs()), np.float32)
        tape = aligned_floats(rows * self.mlp.tape_width()) if record else None
        cdef float* weights = floats(parameters)
        cdef float* inputs = floats(x)
        cdef float* outputs = floats(y)
        cdef float* records = floats(tape) if record else NULL
        with self.lock:
            with nogil:
                self.mlp.load(weights)
                self.mlp.forward(inputs, rows, outputs, records)
        return y, tape

    def backward(self, parameters, x, tape, y_gradient, bint to_input):
        cdef int rows = len(x)
        parameters = self.checked_parameters(parameters)
        x = checked("the input", x, np.float32, (rows, self.mlp.inputs()))
        tape = checked("the tape", tape, np.float32, (rows * self.mlp.tape_width(),))
        y_gradient = checked("the gradient", y_gradient, np.float32, (rows, self.mlp.outputs()))
        parameter_gradient = np.empty_like(parameters)
        x_gradient = np.empty_like(x) if to_input else None
        cdef float* weights = floats(parameters)
        cdef float* inputs = floats(x)
        cdef float* records = floats(tape)
        cdef float* incoming = floats(y_gradient)
        cdef float* to_weights = floats(parameter_gradient)
        cdef float* to_inputs = floats(x_gradient) if to_input else NULL
        with self.lock:
            with nogil:
                self.mlp.backward(weights, inputs, records, incoming, rows, to_weights, to_inputs)
        return parameter_gradient, x_gradient


cdef class Network:
    cdef CNetwork network
    cdef ActionLayout layout
    cdef tuple parts  # keeps the MLPs alive

    def __cinit__(self, slots, *, Mlp dynamics not None, Mlp value not None, Mlp policy not None,
                  value_bins, reward_bins, float discount, float min_std,
                  float max_std, Mlp lstm=None, Mlp prefix=None, int prefix_horizon=1,
                  int seats=1, Mlp twin=None):
        self.layout = to_layout(slots)
        self.parts = (dynamics, value, twin, policy, lstm, prefix)
        self.network.dynamics = dynamics.mlp
        self.network.value = value.mlp
        self.network.policy = policy.mlp
        if twin is not None:
            self.network.twin = twin.mlp
        if lstm is not None:
            self.network.lstm = lstm.mlp
        if prefix is not None:
            self.network.prefix = prefix.mlp
        self.network.value_bins = value_bins
        self.network.reward_bins = reward_bins
        self.network.discount = discount
        self.network.min_std = min_std
        self.network.max_std = max_std
        self.network.prefix_horizon = prefix_horizon
        self.network.seats = seats
        self.network.check(self.layout)

    def recurrent_inference(self, state, action):
        cdef int rows = len(state), size = self.network.state_size()
        state = checked("state", state, np.float32, (rows, size)).copy()
        action = checked("action", action, np.float32, (rows, self.layout.width))
        reward, value = np.empty((2, *per_seat(rows, self.network.seats)), np.float32)
        discount, mover = np.empty(rows, np.float32), np.empty(rows, np.int32)
        policy = np.empty((rows, 2, self.layout.width), np.float32)
        cdef Inference* inference = new Inference(self.network, self.layout)
        try:
            inference.advance(floats(state), floats(action), rows,
                              floats(reward), floats(discount), <int32_t*>address(mover))
            inference.predict(floats(state), size, rows, floats(value),
                              floats(policy))
        finally:
            del inference
        return state, reward, discount, value, policy, mover


cdef class Searcher:
    cdef CSearcher* searcher
    cdef ActionLayout layout
    cdef object lock

    def __cinit__(self, slots, rule, settings, int threads=1):
        self.layout = to_layout(slots)
        self.searcher = new CSearcher(self.layout, to_settings(rule, settings), threads)
        self.lock = threading.Lock()

    def __dealloc__(self):
        del self.searcher

    def search(self, Network network not None, latent, slot, present, legal, seed, mover=None):
        cdef Roots roots
        cdef Results results
        kept = fill_roots(&roots, self.layout.width, slot, present, legal, seed, mover)
        latent = checked("latent", latent, np.float32, (roots.count, network.network.latent_size()))
        arrays = new_results(&results, self.layout, roots.count, network.network.seats)
        cdef float* latents = floats(latent)
        with self.lock:
            with nogil:
                self.searcher.search(network.network, latents, roots, results)
        del kept
        return arrays

    def describe(self, int root):
        with self.lock:
            return described(self.searcher.forest(), root, self.layout)


def two_hot_loss(logits, bins, target, weight):
    cdef int rows = len(logits), size = len(bins)
    if size < 2:
        raise ValueError("there must be at least two bins")
    logits = checked("logits", logits, np.float32, (rows, size))
    bins = checked("bins", bins, np.float32, (size,))
    target = checked("target", target, np.float32, (rows,))
    weight = checked("weight", weight, np.float32, (rows,))
    mean, gradient = np.empty(rows, np.float32), np.empty_like(logits)
    loss = c_two_hot_loss(floats(logits), floats(bins), floats(target), floats(weight), rows, size,
                          floats(mean), floats(gradient))
    return loss, gradient, mean


def gaussian_loss(outputs, mean, variance, weight, float min_std, float max_std):
    rows, width = np.shape(mean)
    outputs = checked("outputs", outputs, np.float32, (rows, 2 * width))
    mean = checked("mean", mean, np.float32, (rows, width))
    variance = checked("variance", variance, np.float32, (rows, width))
    weight = checked("weight", weight, np.float32, (rows, width))
    gradient = np.empty_like(outputs)
    loss = c_gaussian_loss(floats(outputs), floats(mean), floats(variance), floats(weight), rows,
                           width, min_std, max_std, floats(gradient))
    return loss, gradient


def layer_norm(x):
    rows, size = np.shape(x)
    x = checked("x", x, np.float32, (rows, size))
    y, inverse_std = np.empty_like(x), np.empty(rows, np.float32)
    c_layer_norm(floats(x), rows, size, floats(y), floats(inverse_std))
    return y, inverse_std


def layer_norm_backward(y, inverse_std, y_gradient):
    rows, size = np.shape(y)
    y = checked("y", y, np.float32, (rows, size))
    inverse_std = checked("inverse_std", inverse_std, np.float32, (rows,))
    y_gradient = checked("the gradient", y_gradient, np.float32, (rows, size))
    gradient = np.empty_like(y)
    c_layer_norm_backward(floats(y), floats(inverse_std), floats(y_gradient), rows, size,
                          floats(gradient))
    return gradient


cdef Strided strided(const float[:, :] matrix):
    return Strided(&matrix[0, 0], matrix.strides[0] // 4, matrix.strides[1] // 4)


def add_product(float[:, ::1] c, const float[:, :] a, const float[:, :] b, float kept, float scale):
    cdef int rows = c.shape[0], depth = a.shape[1], columns = c.shape[1]
    if a.shape[0] != rows or b.shape[0] != depth or b.shape[1] != columns:
        raise ValueError(f"the shapes {np.shape(a)} and {np.shape(b)} do not give {np.shape(c)}")
    cdef Strided left = strided(a), right = strided(b)
    with nogil:
        c_add_product(left, right, rows, depth, columns, kept, scale, &c[0, 0])


def set_threads(int count):
    c_set_threads(count)


def available_kernels():
    return [name.decode() for name in c_available_kernels()]


def use_kernels(str name):
    c_use_kernels(name.encode())
