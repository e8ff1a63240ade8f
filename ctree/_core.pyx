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
        void backup(const float*, const float*, const float*, const float*) except +
        void summarise(const Results&) except +
        const vector[int32_t]& leaves()
        const vector[int32_t]& parents()
        const float* actions()
        vector[double] describe(int) except +
        int root_count()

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
        const CMlp* policy
        const CMlp* lstm
        const CMlp* prefix
        vector[float] value_bins, reward_bins
        float discount, min_std, max_std
        int prefix_horizon
        int latent_size()
        int state_size()
        void check(const ActionLayout&) except +

    cdef cppclass Inference:
        Inference(const CNetwork&, const ActionLayout&) except +
        void predict(const float*, Py_ssize_t, int, float*, float*) except +
        void advance(float*, const float*, int, float*, float*) except +

    cdef cppclass CSearcher "ctree::Searcher":
        CSearcher(const ActionLayout&, const Settings&, int) except +
        void search(const CNetwork&, const float*, const Roots&, const Results&) except +
        CForest& forest()

    void c_two_hot_loss "ctree::two_hot_loss"(const float*, const float*, const float*, int, int,
                                              float*, float*, float*) except +
    vector[string] c_available_kernels "ctree::available_kernels"()
    void c_use_kernels "ctree::use_kernels"(const string&) except +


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


cdef tuple fill_roots(Roots* roots, int width, slot, present, legal, seed):
    """Points `roots` at checked arrays, and returns them to be kept alive."""
    count = len(seed)
    kept = (
        checked("slot", slot, np.int32, (count,)),
        checked("present", present, np.bool_, (count, width)),
        checked("legal", legal, np.bool_, (count, width)),
        checked("seed", seed, np.uint64, (count,)),
    )
    roots.count = count
    roots.slot = <int32_t*>address(kept[0])
    roots.present = <uint8_t*>address(kept[1])
    roots.legal = <uint8_t*>address(kept[2])
    roots.seed = <uint64_t*>address(kept[3])
    return kept


cdef tuple new_results(Results* results, const ActionLayout& layout, int count):
    arrays = (
        np.empty((count, layout.max_dimensions), np.float32),
        np.empty((count, 2, layout.max_slot_width), np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    results.action = <float*>address(arrays[0])
    results.target = <float*>address(arrays[1])
    results.value = <float*>address(arrays[2])
    results.gain = <float*>address(arrays[3])
    return arrays


cdef class Forest:
    cdef CForest* forest
    cdef ActionLayout layout

    def __cinit__(self, slots, rule, settings, int capacity):
        self.layout = to_layout(slots)
        self.forest = new CForest(self.layout, to_settings(rule, settings), capacity)

    def __dealloc__(self):
        del self.forest

    def reset(self, policy, value, slot, present, legal, seed):
        cdef Roots roots
        kept = fill_roots(&roots, self.layout.width, slot, present, legal, seed)
        policy = checked("policy", policy, np.float32, (roots.count, 2, self.layout.width))
        value = checked("value", value, np.float32, (roots.count,))
        roots.policy = <float*>address(policy)
        roots.value = <float*>address(value)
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

    def backup(self, reward, discount, value, policy):
        count = self.forest.leaves().size()
        reward = checked("reward", reward, np.float32, (count,))
        discount = checked("discount", discount, np.float32, (count,))
        value = checked("value", value, np.float32, (count,))
        policy = checked("policy", policy, np.float32, (count, 2, self.layout.width))
        cdef float* rewards = <float*>address(reward)
        cdef float* discounts = <float*>address(discount)
        cdef float* values = <float*>address(value)
        cdef float* policies = <float*>address(policy)
        with nogil:
            self.forest.backup(rewards, discounts, values, policies)

    def summarise(self):
        cdef Results results
        arrays = new_results(&results, self.layout, self.forest.root_count())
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
            self.mlp.load(<float*>address(parameters))

    def forward(self, parameters, x, bint record=False):
        cdef int rows = len(x)
        parameters = self.checked_parameters(parameters)
        x = checked("the input", x, np.float32, (rows, self.mlp.inputs()))
        y = np.empty((rows, self.mlp.outputs()), np.float32)
        tape = aligned_floats(rows * self.mlp.tape_width()) if record else None
        cdef float* weights = <float*>address(parameters)
        cdef float* inputs = <float*>address(x)
        cdef float* outputs = <float*>address(y)
        cdef float* records = <float*>address(tape) if record else NULL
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
        cdef float* weights = <float*>address(parameters)
        cdef float* inputs = <float*>address(x)
        cdef float* records = <float*>address(tape)
        cdef float* incoming = <float*>address(y_gradient)
        cdef float* to_weights = <float*>address(parameter_gradient)
        cdef float* to_inputs = <float*>address(x_gradient) if to_input else NULL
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
                  float max_std, Mlp lstm=None, Mlp prefix=None, int prefix_horizon=1):
        self.layout = to_layout(slots)
        self.parts = (dynamics, value, policy, lstm, prefix)
        self.network.dynamics = dynamics.mlp
        self.network.value = value.mlp
        self.network.policy = policy.mlp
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
        self.network.check(self.layout)

    def recurrent_inference(self, state, action):
        cdef int rows = len(state), size = self.network.state_size()
        state = checked("state", state, np.float32, (rows, size)).copy()
        action = checked("action", action, np.float32, (rows, self.layout.width))
        reward, discount, value = np.empty((3, rows), np.float32)
        policy = np.empty((rows, 2, self.layout.width), np.float32)
        cdef Inference* inference = new Inference(self.network, self.layout)
        try:
            inference.advance(<float*>address(state), <float*>address(action), rows,
                              <float*>address(reward), <float*>address(discount))
            inference.predict(<float*>address(state), size, rows, <float*>address(value),
                              <float*>address(policy))
        finally:
            del inference
        return state, reward, discount, value, policy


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

    def search(self, Network network not None, latent, slot, present, legal, seed):
        cdef Roots roots
        cdef Results results
        kept = fill_roots(&roots, self.layout.width, slot, present, legal, seed)
        latent = checked("latent", latent, np.float32, (roots.count, network.network.latent_size()))
        arrays = new_results(&results, self.layout, roots.count)
        cdef float* latents = <float*>address(latent)
        with self.lock:
            with nogil:
                self.searcher.search(network.network, latents, roots, results)
        del kept
        return arrays

    def describe(self, int root):
        with self.lock:
            return described(self.searcher.forest(), root, self.layout)


def two_hot_loss(logits, bins, target):
    cdef int rows = len(logits), size = len(bins)
    if size < 2:
        raise ValueError("there must be at least two bins")
    logits = checked("logits", logits, np.float32, (rows, size))
    bins = checked("bins", bins, np.float32, (size,))
    target = checked("target", target, np.float32, (rows,))
    loss, mean = np.empty(rows, np.float32), np.empty(rows, np.float32)
    gradient = np.empty_like(logits)
    c_two_hot_loss(<float*>address(logits), <float*>address(bins), <float*>address(target), rows,
                   size, <float*>address(loss), <float*>address(mean), <float*>address(gradient))
    return loss, mean, gradient


def available_kernels():
    return [name.decode() for name in c_available_kernels()]


def use_kernels(str name):
    c_use_kernels(name.encode())
